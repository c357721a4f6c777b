"""Writes the typed wrappers and the tables: generate.py PREPROCESSED_HEADERS FOLDER."""

import sys
from collections.abc import Iterator
from pathlib import Path

import knowledge
from classify import Api, Entry
from model import Field, Kind, Param
from structs import attribute_fields, count_param, target_of, trailer_of, trailer_param
from table import KEYS_FILE, format_keys
from traits import params_h, traits_c, traits_h

# Values that a cast cannot carry in a word: the helpers in api/arg_word.h.
PACKED = {Kind.FLOAT: "float", Kind.LOCATION: "location"}


def pack(param: Param) -> str:
    if not param.is_output and param.kind in PACKED:
        return f"word_from_{PACKED[param.kind]}({param.name})"
    return f"(uint64_t){'&' if param.kind is Kind.OPAQUE else ''}{param.name}"


def unpack(param: Param, index: int) -> str:
    if not param.is_output and param.kind in PACKED:
        return f"word_to_{PACKED[param.kind]}(args[{index}])"
    if param.kind is Kind.OPAQUE:
        return f"*({param.c_type} *)args[{index}]"
    return f"({param.c_type})args[{index}]"


def words_of(f: Entry) -> str:
    return ", ".join(pack(p) for p in f.params) or "0"


def functions_h(api: Api) -> Iterator[str]:
    yield "#pragma once"
    yield "enum function {"
    yield from (f"    FN_{f.name}," for f in api.functions)
    yield "    FUNCTION_COUNT\n};\nenum family {"
    yield from (f"    FAMILY_{name}," for name in api.families)
    yield "    FAMILY_COUNT\n};"


def routes_h(api: Api) -> Iterator[str]:
    yield '#pragma once\n#include "api/arg_word.h"'
    for f in api.functions:
        signature = ", ".join(p.c_type for p in f.params) or "void"
        values = ", ".join(unpack(p, index) for index, p in enumerate(f.params))
        yield f"static inline CUresult invoke_{f.name}(void *entry, const uint64_t *args)"
        yield f"{{ (void)args; return ((CUresult (*)({signature}))entry)({values}); }}"
        declarations = ", ".join(["router via", *(p.declaration for p in f.params)])
        yield f"static inline CUresult route_{f.name}({declarations})"
        yield f"{{ const uint64_t words[] = {{{words_of(f)}}};"
        yield f"  return via(FN_{f.name}, words, invoke_{f.name}); }}"


def has_fast_path(f: Entry) -> bool:
    is_hot = knowledge.UNTIMED.fullmatch(f.family) or knowledge.FREQUENT.fullmatch(f.family)
    return bool(is_hot) and "unclassified" not in f.traits


def is_timed(f: Entry) -> bool:
    return not knowledge.UNTIMED.fullmatch(f.family)


def has_stack(f: Entry) -> bool:
    """Whether it may block, take memory or start work, and so is worth the time."""
    if not f.traits.isdisjoint(("launches", "copies", "synchronizes", "polls", "finds_kernel")):
        return True
    is_quick = has_fast_path(f) or "getter" in f.traits or knowledge.QUICK.fullmatch(f.family)
    return not is_quick


def flags_of(f: Entry) -> str:
    flags = {
        "FUNCTION_TIMED": is_timed(f),
        "FUNCTION_HAS_STACK": has_stack(f),
        "FUNCTION_QUEUES_WORK": "queues_work" in f.traits,
        "FUNCTION_POLLS": "polls" in f.traits,
        "FUNCTION_PER_THREAD": f.is_per_thread,
        "FUNCTION_HAS_FAST_PATH": has_fast_path(f),
    }
    return " | ".join(name for name, is_set in flags.items() if is_set) or "0"


def outputs_of(f: Entry) -> tuple[int, str]:
    """A bit for each output, and a C expression with a bit for each that has 8 bytes."""
    outputs = [(index, p) for index, p in enumerate(f.params) if p.is_output]
    wide = " | ".join(f"(sizeof(*({p.c_type})0) == 8) << {index}" for index, p in outputs)
    return sum(1 << index for index, _ in outputs), wide or "0"


def kernel_of(f: Entry) -> int:
    return f.roles.get("kernel", -1) if "launches" in f.traits else -1


def paired_of(f: Entry) -> int:
    """A bit for the second of each two 32-bit neighbours of a launch, which share a word."""
    paired = 0
    for index, (before, p) in enumerate(zip(f.params, f.params[1:]), start=1):
        if before.c_type == p.c_type == "unsigned int" and not paired >> (index - 1) & 1:
            paired |= 1 << index
    return paired if "launches" in f.traits else 0


def fold_slots(api: Api) -> dict[str, str]:
    """An untimed getter has a slot of its own, unless its attributes are asked for in turn."""
    foldable = [f for f in api.functions if not f.traits.isdisjoint(("getter", "polls"))]
    untimed = [f.name for f in foldable if not is_timed(f) and "Attribute" not in f.family]
    slots = {f.name: "SHARED_FOLD_SLOT" for f in foldable}
    slots.update((name, f"{n} % SHARED_FOLD_SLOT") for n, name in enumerate(untimed, start=1))
    return slots


def wrapper(f: Entry, fold_slot: str) -> Iterator[str]:
    declarations = ", ".join(p.declaration for p in f.params) or "void"
    call = f"FN_{f.name}, words, invoke_{f.name}"
    yield f"EXPORTED CUresult {f.name}({declarations})\n{{"
    yield f"    const uint64_t words[] = {{{words_of(f)}}};"
    for p in f.params:
        if p.is_output:
            yield f'    _Static_assert(sizeof *{p.name} == 4 || sizeof *{p.name} == 8, "output");'
    if has_fast_path(f):
        outputs, wide = outputs_of(f)
        trailer = trailer_param(f)
        shape = f"{len(f.params)}, {flags_of(f)}, {outputs}, {wide}, {trailer}, {kernel_of(f)}"
        shape += f", {fold_slot}, {paired_of(f)}, TRAILER_{trailer_of(f)}"
        yield f"    return take_fast_path({call}, (struct record_shape){{{shape}}},"
    else:
        yield f"    return {knowledge.OWN_PATHS.get(f.family, 'dispatch')}({call},"
    yield "        __builtin_return_address(0));\n}"


def wrappers_c(api: Api) -> Iterator[str]:
    yield '#include "generated/routes.h"\n#include "hook/fast_path.h"'
    yield '#include "hook/pool_path.h"'
    yield '#include "hook/loader/wrap_address.h"'
    slots = fold_slots(api)
    for f in api.functions:
        yield from wrapper(f, slots.get(f.name, "0"))
    # A switch needs no relocations; a table of pointers would cost every process one each.
    yield "void *wrapper_address(enum function function)\n{\n    switch (function) {"
    yield from (f"    case FN_{f.name}: return (void *){f.name};" for f in api.functions)
    yield "    default: return NULL;\n    }\n}"


class Schema:
    """The tables of api/schema.h, which refer to each other by offset."""

    def __init__(self, api: Api) -> None:
        self._names: dict[str, int] = {}
        self._names_size = 0
        self._enums: dict[tuple[str, ...], int] = {}
        self._enumerators: list[str] = []
        self._params: list[str] = []
        self._api = api
        self._fields: list[str] = []  # the rows of the table of parameters that follow those
        self._first_field = sum(len(f.params) for f in api.functions)
        self._layouts: dict[tuple[str, int], tuple[int, str]] = {}
        self._results = self._enum(api.results)
        self._fold_slots = fold_slots(api)
        self._functions = [self._function(f) for f in api.functions]
        self._attributes = [
            f"[{name}] = {self._run('CUlaunchAttribute', fields)}"
            for name, fields in attribute_fields(api).items()
        ]

    def _name(self, name: str) -> int:
        if name not in self._names:
            self._names[name] = self._names_size
            self._names_size += len(name) + 1
        return self._names[name]

    def _enum(self, names: tuple[str, ...]) -> str:
        if names not in self._enums:
            self._enums[names] = len(self._enumerators)
            self._enumerators += (f"{{{self._name(n)}, (int32_t){n}}}" for n in names)
        return f"{{{self._enums[names]}, {len(names)}}}"

    def _run(self, struct: str, fields: list[Field]) -> str:
        first = self._first_field + len(self._fields)
        for field in fields:
            self._fields.append(
                f"{{{self._name(field.path.removeprefix('value.'))}, "
                f"{self._enum(field.enumerators)}, PARAM_{field.kind.name}, "
                f".field_size = sizeof(({struct} *)0)->{field.path}, "
                f".field_offset = offsetof({struct}, {field.path})}}"
            )
        return f"{{{first}, {len(fields)}}}"

    def _layout(self, f: Entry, p: Param) -> int:
        if trailer_of(f) not in ("STRUCT", "STRUCTS", "ATTRIBUTES"):
            return 0
        is_launch = trailer_of(f) == "ATTRIBUTES"
        struct = "CUlaunchAttribute" if is_launch else target_of(p)
        key = struct, count_param(f, p) or 0
        if key not in self._layouts:
            run = self._run(struct, [] if is_launch else self._api.fields(struct))
            self._layouts[key] = len(self._layouts), f"{{{run}, sizeof({struct}), {key[1]}}}"
        return self._layouts[key][0]

    def _function(self, f: Entry) -> str:
        first_param = len(self._params)
        trailer = trailer_param(f)
        for index, p in enumerate(f.params):
            size = f"sizeof(*({p.c_type})0)" if p.is_output else "0"
            row = f"{self._name(p.name)}, {self._enum(p.enumerators)}, PARAM_{p.kind.name}"
            row += f", .output_size = {size}"
            if index == trailer:
                row += f", .trailer = TRAILER_{trailer_of(f)}, .layout = {self._layout(f, p)}"
            self._params.append(f"{{{row}}}")
        stream = f.roles.get("stream", -1)
        kernel = kernel_of(f)
        outputs, wide = outputs_of(f)
        return (
            f"{{{self._name(f.name)}, FAMILY_{f.family}, {first_param}, {outputs}, {wide}, "
            f"{len(f.params)}, {flags_of(f)}, {trailer}, {stream}, {kernel}, "
            f"{self._fold_slots.get(f.name, 0)}, {paired_of(f)}}}"
        )

    def source(self) -> Iterator[str]:
        yield '#include "api/cuda_api.h"\n#include "api/schema.h"'
        for struct, table, rows in (
            ("function_info", "function_table", self._functions),
            ("param_info", "param_table", self._params + self._fields),
            ("enumerator", "enumerators", self._enumerators),
            ("struct_layout", "struct_layouts", [row for _, row in self._layouts.values()]),
            ("enumeration", "attribute_fields", self._attributes),
        ):
            yield f"const struct {struct} {table}[] = {{"
            yield from (f"    {row}," for row in rows)
            yield "};"
        yield "const uint32_t attribute_count = COUNT_OF(attribute_fields);"
        for struct, _ in self._layouts:
            yield f'_Static_assert(sizeof({struct}) <= LARGEST_STRUCT, "{struct}");'
        yield "static const char names[] ="
        yield from (f'    "{name}\\0"' for name in self._names)
        yield ";\nconst struct schema own_schema = {"
        yield "    function_table, param_table, enumerators, names,"
        yield "    FUNCTION_COUNT, COUNT_OF(param_table), COUNT_OF(enumerators), sizeof names,"
        yield f"    {self._results}}};"


def write_all(api: Api, folder: Path) -> None:
    for name, lines in (
        ("functions.h", functions_h(api)),
        ("routes.h", routes_h(api)),
        ("wrappers.c", wrappers_c(api)),
        ("schema.c", Schema(api).source()),
        ("traits.h", traits_h(api)),
        ("params.h", params_h(api)),
        ("traits.c", traits_c(api)),
    ):
        banner = "/* Written by scripts/wrappers/generate.py from NVIDIA's headers. */"
        (folder / name).write_text("\n".join([banner, *lines, ""]), encoding="utf-8")
    (folder / KEYS_FILE.name).write_text(format_keys(api.keys), encoding="utf-8")


def main() -> None:
    preprocessed, folder = map(Path, sys.argv[1:])
    api = Api(preprocessed.read_text(encoding="utf-8"))
    for gap in api.gaps:
        print(f"warning: {gap}", file=sys.stderr)
    write_all(api, folder)


if __name__ == "__main__":
    main()
