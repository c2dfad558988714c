/* A skim: a cheap stand-in for a correction, when a process has forked a set of workers.
 *
 * Workers run the same code on the same heap, so they copy much the same pages. One is read whole,
 * and the others only where it had pages to itself. What is found there is surely theirs alone,
 * and so adds to all that the parent maps: the sum can be too low, but not too high.
 */
#pragma once

#include "record/survey_rollup.h"
#include "record/survey_tree.h"

/* Marks the workers among the round's items. Returns whether there are any. */
bool fm_skim_plan(fm_rollup_round *round, const fm_tree *tree, int64_t used);

/* For the rollup's thread. False if the workers have too much to themselves, or cannot be read
 * this way. */
bool fm_skim_read(fm_rollup_round *round, fm_buf *scratch, const fm_roots *roots);

/* Replaces a family's charges where the skim's come to more. */
void fm_skim_apply(fm_tree *tree, const fm_rollup_round *round);
