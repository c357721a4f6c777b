"""Reads preprocessed driver headers into a list of functions and their parameters."""

import re
from dataclasses import dataclass
from enum import Enum, auto

import knowledge
from pycparser import CParser, c_ast
from pycparser.c_generator import CGenerator

MOST_PARAMS = 16  # a record marks its outputs in 16 bits


class Kind(Enum):
    """How a value is stored in a word and printed: `enum param_kind` of common/schema.h."""

    SIGNED = auto()
    UNSIGNED = auto()
    ADDRESS = auto()
    FLOAT = auto()
    ENUM = auto()
    TEXT = auto()
    LOCATION = auto()
    OPAQUE = auto()
    LAUNCH_CONFIG = auto()


@dataclass(frozen=True)
class Param:
    name: str
    declaration: str
    c_type: str
    kind: Kind  # for an output, the kind of what it points to
    is_output: bool
    enumerators: tuple[str, ...]


@dataclass(frozen=True)
class Function:
    name: str
    family: str
    params: tuple[Param, ...]


def family_of(symbol: str) -> str:
    """The name without its version and stream suffixes."""
    return re.sub(r"(_v\d+)?(_ptsz|_ptds)?$", "", symbol)


class Headers:
    """The declarations of one CUDA release."""

    def __init__(self, preprocessed: str) -> None:
        nodes = CParser().parse(preprocessed).ext
        self._typedefs = {n.name: n.type for n in nodes if isinstance(n, c_ast.Typedef)}
        prototypes = {
            n.name: n.type
            for n in nodes
            if isinstance(n, c_ast.Decl) and isinstance(n.type, c_ast.FuncDecl)
        }
        self.functions = [self._function(name, prototypes[name]) for name in sorted(prototypes)]
        self.results = self._classify(self._typedefs["CUresult"])[1]

    def _classify(self, node: c_ast.Node) -> tuple[Kind, tuple[str, ...]]:
        """The kind of a type and, for an enum, its names."""
        if not isinstance(node, c_ast.TypeDecl):
            return (Kind.ADDRESS if isinstance(node, c_ast.PtrDecl) else Kind.OPAQUE), ()
        inner = node.type
        if isinstance(inner, c_ast.Enum):
            return Kind.ENUM, tuple(value.name for value in inner.values.enumerators)
        if not isinstance(inner, c_ast.IdentifierType):
            return Kind.OPAQUE, ()
        name = inner.names[-1]
        if knowledge.ADDRESS_TYPES.match(name):
            return Kind.ADDRESS, ()
        if name == "CUmemLocation":
            return Kind.LOCATION, ()
        if name in self._typedefs:
            return self._classify(self._typedefs[name])
        if name in ("void", "double") or inner.names == ["char"]:
            return Kind.OPAQUE, ()
        if name == "float":
            return Kind.FLOAT, ()
        return (Kind.UNSIGNED if "unsigned" in inner.names else Kind.SIGNED), ()

    def _param(self, node: c_ast.Decl, family: str, takes_length: bool) -> Param:
        declaration = CGenerator().visit(node)
        kind, enumerators = self._classify(node.type)
        is_output = False
        if knowledge.TEXT_PARAMS.get(family) == node.name:
            kind = Kind.TEXT
        elif declaration.startswith("const CUlaunchConfig *"):
            kind = Kind.LAUNCH_CONFIG
        elif isinstance(node.type, c_ast.PtrDecl):
            target = node.type.type
            target_kind, target_names = self._classify(target)
            may_be_array = (
                takes_length
                and node.name.endswith("s")
                and not knowledge.LENGTH_PARAM.fullmatch(node.name)
            )
            is_output = not (
                target_kind in (Kind.OPAQUE, Kind.LOCATION)
                or "const" in getattr(target, "quals", ())
                or may_be_array
                or node.name in knowledge.NOT_OUTPUTS
            )
            if is_output:
                kind, enumerators = target_kind, target_names
        c_type = declaration.removesuffix(node.name).strip()
        return Param(node.name, declaration, c_type, kind, is_output, enumerators)

    def _function(self, name: str, prototype: c_ast.FuncDecl) -> Function:
        nodes = [node for node in prototype.args.params if node.name]
        if CGenerator().visit(prototype.type) != "CUresult":
            raise ValueError(f"{name} does not return CUresult")
        if len(nodes) > MOST_PARAMS:
            raise ValueError(f"{name} has more than {MOST_PARAMS} parameters")
        family = family_of(name)
        takes_length = any(knowledge.LENGTH_PARAM.fullmatch(node.name) for node in nodes)
        return Function(name, family, tuple(self._param(n, family, takes_length) for n in nodes))
