/* All that cuda.h takes from stdlib.h. pycparser cannot read the real one. */
#pragma once
typedef __SIZE_TYPE__ size_t;
