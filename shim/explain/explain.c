/* The table of rules. */
#include "explain/explain.h"

void explain(const struct call *call)
{
    static bool (*const rules[])(const struct call *) = {
        explain_missing_function,
        explain_address_space,
        explain_ipc,
        explain_gl,
    };
    for (size_t i = 0; i < COUNT_OF(rules) && !rules[i](call); i++)
        continue;
}
