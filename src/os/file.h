/* Files and directories. Every descriptor is close-on-exec. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/vec.h"

/* Replaces `out` with the file's content. FM_EINPUT if it cannot be read or exceeds `limit`. */
int fm_file_read(fm_buf *out, const char *path, size_t limit);

/* Reads up to `capacity` bytes from the start of a regular file. */
int fm_file_head(void *out, size_t *size, size_t capacity, const char *path);

/* Writes all of `data`, or returns FM_EOUTPUT with errno set. `path` is for the message. */
int fm_file_write(int fd, const void *data, size_t size, const char *path);

/* Makes `path` hold `data`, so that a reader sees the old content or the new, never a part. */
int fm_file_replace(const char *path, const void *data, size_t size);

/* Closes `*fd` unless it is negative, and sets it to -1. Keeps errno. */
void fm_file_close(int *fd);

/* Creates the directory and its missing parents. */
int fm_directory_create(const char *path);

typedef FM_VEC(char *) fm_names;

/* Appends the names in a directory, sorted, without those that start with a dot. */
int fm_directory_list(fm_names *out, const char *path);
void fm_names_free(fm_names *names);

/* Formats a path into an array of PATH_MAX bytes. FM_EINVALID if it does not fit. */
FM_PRINTF(2, 3) int fm_path_format(char *out, const char *format, ...);

/* A hidden name beside `path`, for a file that will be renamed to it. */
int fm_path_draft(char *out, const char *path);

bool fm_path_is_directory(const char *path);
/* A regular file's size, and its or a directory's last change in Unix nanoseconds; else FM_UNKNOWN.
 */
int64_t fm_path_size(const char *path);
int64_t fm_path_modified(const char *path);
bool fm_path_same(const char *a, const char *b);
