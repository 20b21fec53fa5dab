"""Makes a remedy's edits with libcst. Each keeps the file's own formatting, or says why it cannot apply."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

import libcst as cst  # without its matchers, which take half a second to import

from harvest.adopt.source import Module, Sources, full_name
from harvest.config import HarnessSettings
from harvest.roles.remedies.remedy import (
    ClassEdit,
    Decorate,
    DecorateInAnyFile,
    FileEdit,
    NotApplicableError,
    OnReset,
    Remedy,
    WrapCalls,
)


def patch_entry_class(remedy: Remedy, folder: Path, rules: HarnessSettings) -> tuple[Path, bytes]:
    """Return the entry's file, and its content with the remedy's edits."""
    dotted, class_name = rules.entry.split(":")
    path = folder / rules.entry_file
    _require_editable(remedy, folder, path, rules)
    module = _parse_python(folder, path)
    _require_names(remedy, path, module.code)
    for edit in remedy.edits:
        assert isinstance(edit, ClassEdit)
        module = _edit_class(module, class_name, edit)
    package = dotted.rpartition(".")[0]
    return path, _add_import(module, f"{package}.{remedy.name}".lstrip("."), remedy.imports).bytes


def patch_first_matching_file(
    remedy: Remedy, edit: FileEdit, folder: Path, rules: HarnessSettings
) -> tuple[Path, bytes]:
    """Return the agent's nearest file that has a place for the edit, and its content with the edit."""
    for source, prefix in _imported_files(folder.resolve(), rules):
        path = folder / source.path.relative_to(folder.resolve())
        # A plain search comes first, as libcst is slow on the many files that have no such place.
        if edit.required_text.encode() not in path.read_bytes():
            continue
        change = _CallWrapper(source, edit) if isinstance(edit, WrapCalls) else _DecoratorAdder(edit)
        module = _parse_python(folder, path).visit(change)
        if change.changed:
            _require_editable(remedy, folder, path, rules)
            _require_names(remedy, path, module.code)
            if prefix is None:
                return path, _add_relative_or_absolute_import(module, remedy.name, remedy.imports).bytes
            return path, _add_import(module, prefix + remedy.name, remedy.imports).bytes
    raise NotApplicableError(f"no editable file of the agent {edit.description}")


def _imported_files(folder: Path, rules: HarnessSettings) -> Iterator[tuple[Module, str | None]]:
    """Yield the editable files that the agent imports, nearest first.

    With each comes what precedes a neighbour's name in an import; None if that depends on how it is started.
    """
    sources = Sources(folder, sorted(folder.rglob("*.py")))
    if (entry := sources.modules.get(folder / rules.entry_file)) is None:
        return
    # An entry that `init` drafted names the agent's first file in a string, and the search starts there.
    named = [folder / text for _, text in sorted(entry.strings()) if text.endswith(".py")]
    start = next(filter(None, map(sources.modules.get, named)), entry)
    roots = sources.import_roots(start)
    for module in sources.reached_from(start):
        if rules.allows(sources.relative_name(module.path)):
            in_package = module is not start or any(each.level for each in module.imports)
            relative = "." if in_package else None
            yield module, "" if module.path.parent in roots else relative


def _require_editable(remedy: Remedy, folder: Path, path: Path, rules: HarnessSettings) -> None:
    for touched in (path, path.with_name(f"{remedy.name}.py")):
        if not rules.allows(name := touched.relative_to(folder).as_posix()):
            raise NotApplicableError(f"[harness] editable and read_only do not let a patch write {name}")


def _require_names(remedy: Remedy, path: Path, code: str) -> None:
    if missing := [name for name in remedy.needs if not re.search(rf"\b{name}\b", code)]:
        raise NotApplicableError(f"{path.name} does not use `{missing[0]}`")


def _parse_python(folder: Path, path: Path) -> cst.Module:
    try:
        return cst.parse_module(path.read_bytes())
    except (OSError, UnicodeDecodeError, cst.ParserSyntaxError) as error:
        raise NotApplicableError(f"{path.relative_to(folder)} cannot be read as Python") from error


def _edit_class(module: cst.Module, class_name: str, edit: ClassEdit) -> cst.Module:
    owner = next((n for n in module.body if isinstance(n, cst.ClassDef) and n.name.value == class_name), None)
    if owner is None:
        raise NotApplicableError(f"its entry module defines no class {class_name}")
    for function in owner.body.body:
        if isinstance(function, cst.FunctionDef) and function.name.value == edit.method:
            return cst.ensure_type(module.deep_replace(function, _edit_method(function, edit)), cst.Module)
    raise NotApplicableError(f"{class_name} does not define {edit.method}() itself")


def _add_relative_or_absolute_import(module: cst.Module, name: str, names: str) -> cst.Module:
    """Add an import that works whether the file is imported from its package or run by its path."""
    both = f"if __package__:\n    from .{name} import {names}\nelse:\n    from {name} import {names}\n"
    end = _end_of_imports(module)
    statement = cst.parse_statement(both).with_changes(leading_lines=[cst.EmptyLine()])
    return module.with_changes(body=[*module.body[:end], statement, *module.body[end:]])


def _add_import(module: cst.Module, source: str, names: str) -> cst.Module:
    """Add `from source import names` to the last block of imports, in alphabetical order."""
    body, end = list(module.body), _end_of_imports(module)
    line = cst.ensure_type(cst.parse_statement(f"from {source} import {names}"), cst.SimpleStatementLine)
    place = end
    while place and isinstance(other := _only_statement(body[place - 1]), cst.ImportFrom):
        sorts_first = module.code_for_node(other) < module.code_for_node(line.body[0])
        if sorts_first or _is_name(other.module, "__future__"):
            break
        above = cst.ensure_type(body[place - 1], cst.SimpleStatementLine)
        place -= 1
        if above.leading_lines:  # the first of its block
            line = line.with_changes(leading_lines=above.leading_lines)
            body[place] = above.with_changes(leading_lines=[])
            break
    return module.with_changes(body=[*body[:place], line, *body[place:]])


class _CallWrapper(cst.CSTTransformer):
    def __init__(self, source: Module, edit: WrapCalls) -> None:
        self._source, self._edit, self.changed = source, edit, False

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.Call:  # noqa: N802
        callee, keyword = updated_node.func, self._edit.keyword
        while isinstance(callee, cst.Call) and len(callee.args) == 1:  # an earlier remedy's wrapper
            callee = callee.args[0].value
        given = any(arg.star == "**" or _is_name(arg.keyword, keyword or "") for arg in updated_node.args)
        if (keyword and not given) or not self._is_target_callee(callee):
            return updated_node
        self.changed = True
        wrapped = cst.Call(cst.Name(self._edit.wrapper), [cst.Arg(updated_node.func)])
        return updated_node.with_changes(func=wrapped)

    def _is_target_callee(self, callee: cst.BaseExpression) -> bool:
        callee = callee.value if isinstance(callee, cst.Subscript) else callee
        if not isinstance(callee, cst.Name | cst.Attribute):
            return False
        node = ast.parse(f"({cst.Module([]).code_for_node(callee)})", mode="eval").body
        subclasses = [
            n for n in self._source.tree.body if isinstance(n, ast.ClassDef) and _is_name(callee, n.name)
        ]
        names = [node, *(base for subclass in subclasses for base in subclass.bases)]
        return any(re.search(self._edit.callee, full_name(self._source, name)) for name in names)


class _DecoratorAdder(cst.CSTTransformer):
    def __init__(self, edit: DecorateInAnyFile) -> None:
        self._edit, self.changed = edit, False

    def leave_ClassDef(self, original_node: cst.ClassDef, updated_node: cst.ClassDef) -> cst.ClassDef:  # noqa: N802
        edit = self._edit
        for method in updated_node.body.body:
            if not isinstance(method, cst.FunctionDef) or method.name.value != edit.method:
                continue
            abstract = any("abstract" in cst.Module([]).code_for_node(each) for each in method.decorators)
            if not abstract and any(edit.parameter in given.name.value for given in method.params.params):
                self.changed, target = True, updated_node if edit.whole_class else method
                added = cst.Decorator(cst.Name(edit.decorator))
                decorated = target.with_changes(decorators=[added, *target.decorators])
                return cst.ensure_type(updated_node.deep_replace(target, decorated), cst.ClassDef)
        return updated_node


def _end_of_imports(module: cst.Module) -> int:
    end = 0 if module.get_docstring() is None else 1
    statements = [_only_statement(line) for line in module.body]
    while end < len(statements) and isinstance(statements[end], cst.Import | cst.ImportFrom):
        end += 1
    return end


def _edit_method(function: cst.FunctionDef, edit: ClassEdit) -> cst.FunctionDef:
    if isinstance(edit, Decorate):
        added = cst.Decorator(cst.parse_expression(edit.decorator))
        return function.with_changes(decorators=[added, *function.decorators])
    body, statement = _body_statements(function), cst.parse_statement(edit.statement)
    if isinstance(edit, OnReset):
        start = 0 if function.get_docstring() is None else 1
        rest = [line for line in body[start:] if not isinstance(_only_statement(line), cst.Pass)]
        return _with_body(function, [*body[:start], statement, *rest])
    places = [index for index, line in enumerate(body) if _assigns(line, edit.variable)]
    if not places:
        raise NotApplicableError(f"its predict() assigns no `{edit.variable}`")
    body.insert(places[-1 if edit.last else 0] + 1, statement)
    return _with_body(function, body)


def _only_statement(line: cst.BaseStatement) -> cst.BaseSmallStatement | None:
    """Return the statement of a line that holds just one, or else None."""
    return line.body[0] if isinstance(line, cst.SimpleStatementLine) and len(line.body) == 1 else None


def _assigns(line: cst.BaseStatement, variable: str) -> bool:
    statement = _only_statement(line)
    targets = statement.targets if isinstance(statement, cst.Assign) else ()
    return len(targets) == 1 and _is_name(targets[0].target, variable)


def _is_name(node: cst.CSTNode | None, name: str) -> bool:
    return isinstance(node, cst.Name) and node.value == name


def _body_statements(function: cst.FunctionDef) -> list[cst.BaseStatement]:
    if isinstance(function.body, cst.SimpleStatementSuite):
        return [cst.SimpleStatementLine(function.body.body)]
    return list(cst.ensure_type(function.body, cst.IndentedBlock).body)


def _with_body(function: cst.FunctionDef, body: list[cst.BaseStatement]) -> cst.FunctionDef:
    block = function.body if isinstance(function.body, cst.IndentedBlock) else cst.IndentedBlock([])
    return function.with_changes(body=block.with_changes(body=body))
