/* Splits lines in place, in one buffer. UTF-16, which PowerShell's > writes, goes through iconv. */
#include "cli/traces/lines.h"

#include "cli/util/xalloc.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#define READ_SIZE (128 * KIB)

struct lines {
    struct member *member;
    char *start; /* of what has been read and not taken */
    char *end;
    char buffer[LONGEST_LINE + READ_SIZE + 1];
    bool is_utf16;
    iconv_t converter;
    size_t unconverted_length;
    char unconverted[READ_SIZE / 2];
};

struct lines *lines_open(struct member *member)
{
    /* Not cleared, since a look at a header uses little of it. */
    struct lines *input = malloc(sizeof *input);
    if (!input)
        exit_out_of_memory();
    input->member = member;
    input->start = input->end = input->buffer;
    input->unconverted_length = 0;
    input->is_utf16 =
        !memcmp(member->start, "\xff\xfe", 2) || !memcmp(member->start, "\xfe\xff", 2);
    if (input->is_utf16 && (intptr_t)(input->converter = iconv_open("UTF-8", "UTF-16")) == -1) {
        input->is_utf16 = false;
        member->start_length = 0;
        member->trouble = "the file is UTF-16, which this system's iconv cannot convert";
    }
    return input;
}

void lines_close(struct lines *input)
{
    if (input->is_utf16)
        iconv_close(input->converter);
    free(input);
}

/* Adds up to READ_SIZE bytes at the end. False if there are no more. */
static bool fill(struct lines *input)
{
    if (!input->is_utf16) {
        ssize_t count = member_read(input->member, input->end, READ_SIZE);
        input->end += count > 0 ? count : 0;
        return count > 0;
    }
    ssize_t count = member_read(input->member, input->unconverted + input->unconverted_length,
                                sizeof input->unconverted - input->unconverted_length);
    if (count <= 0)
        return false;
    char *rest = input->unconverted;
    input->unconverted_length += (size_t)count;
    if (iconv(input->converter, &rest, &input->unconverted_length, &input->end,
              &(size_t){READ_SIZE}) == (size_t)-1 &&
        errno == EILSEQ)
        input->member->trouble = "the file starts as UTF-16, but is not all that";
    memmove(input->unconverted, rest, input->unconverted_length);
    return true;
}

struct line lines_next(struct lines *input)
{
    char *newline;
    while (!(newline = memchr(input->start, '\n',
                              least((size_t)(input->end - input->start), LONGEST_LINE + 1)))) {
        size_t held = (size_t)(input->end - input->start);
        if (held > LONGEST_LINE) {
            /* A progress bar makes one long line of a log. */
            newline = memrchr(input->start, '\r', LONGEST_LINE);
            break;
        }
        input->start = memmove(input->buffer, input->start, held);
        input->end = input->start + held;
        if (!fill(input))
            break;
    }
    struct line line = {input->start, (size_t)((newline ? newline : input->end) - input->start),
                        newline != NULL};
    line.text[line.length] = '\0';
    input->start += line.length + line.is_complete;
    return line;
}
