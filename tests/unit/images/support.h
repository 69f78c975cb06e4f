/* What the unit tests of images share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "image/tree.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

static struct error err;

#define assert_done(result)                                                                        \
    do {                                                                                           \
        if ((result) < 0)                                                                          \
            fail_msg("%s", err.text);                                                              \
    } while (0)

#define assert_refused(result, words)                                                              \
    do {                                                                                           \
        assert_true((result) < 0);                                                                 \
        if (!strstr(err.text, words))                                                              \
            fail_msg("the message was: %s", err.text);                                             \
    } while (0)

static inline struct node *put(struct tree *tree, const char *path, uint32_t mode, const char *text)
{
    struct node *node = text ? tree_text_node(tree, mode, text, &err) : tree_node(tree, mode, &err);
    assert_done(tree_put(tree, path, node, &err));
    return node;
}

static inline void assert_content(struct tree *tree, const char *path, const char *expected)
{
    AUTO_BUFFER struct buffer text = {0};
    const struct node *node = tree_find(tree, path, true);
    assert_non_null(node);
    assert_done(tree_read_all(node, MIB, &text, &err));
    assert_string_equal(buffer_text(&text), expected);
}
