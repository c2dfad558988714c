/* Replaces the members' charges with what a round read from their page tables. */
#pragma once

#include "record/survey_rollup.h"
#include "record/survey_tree.h"

/* False if a member's smaps_rollup could not be read. */
bool fm_correct_apply(fm_tree *tree, const fm_rollup_round *round, int64_t page_size);
void fm_correct_apply_skim(fm_tree *tree, const fm_rollup_round *round, int64_t page_size);

/* Notes only how much of its parent's memory the member has copied. */
void fm_correct_copies(fm_member *member, const fm_smaps *smaps, int64_t page_size);
