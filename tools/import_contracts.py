"""Two kinds of contract for `.importlinter`, which import-linter does not have itself."""

import sys
from graphlib import CycleError, TopologicalSorter
from typing import Any

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, fields, output
from importlinter.application.contract_utils import AlertLevel, remove_ignored_imports


class _ListsProblems(Contract):
    def result(self, problems: list[str]) -> ContractCheck:
        return ContractCheck(kept=not problems, metadata={"problems": problems})

    def render_broken_contract(self, check: ContractCheck) -> None:
        for problem in check.metadata["problems"]:
            output.print_error(problem, bold=False)
        output.new_line()


class OnlyImports(_ListsProblems):
    """`package` imports only itself, the standard library and the packages in `allowed`.

    The built-in `forbidden` contract would let through any package that nobody thought to list.
    """

    package = fields.StringField()
    allowed = fields.SetField(subfield=fields.StringField(), required=False)
    ignore_imports = fields.SetField(subfield=fields.ImportExpressionField(), required=False)

    def check(self, graph: ImportGraph, verbose: bool, **kwargs: Any) -> ContractCheck:
        remove_ignored_imports(graph, self.ignore_imports, AlertLevel.ERROR)  # type: ignore[arg-type]
        package = str(self.package)
        allowed = {package, *sys.stdlib_module_names, *(self.allowed or ())}  # type: ignore[misc]
        return self.result(
            [
                f"{module} imports {imported}"
                for module in sorted({package, *graph.find_descendants(package)})
                for imported in sorted(graph.find_modules_directly_imported_by(module))
                if imported.partition(".")[0] not in allowed
            ]
        )


class AcyclicFiles(_ListsProblems):
    """No circle of files. `acyclic_siblings` misses one that passes through an `__init__.py`."""

    def check(self, graph: ImportGraph, verbose: bool, **kwargs: Any) -> ContractCheck:
        imports = {each: graph.find_modules_directly_imported_by(each) for each in graph.modules}
        try:
            TopologicalSorter(imports).prepare()
        except CycleError as error:
            return self.result([" -> ".join(reversed(error.args[1]))])
        return self.result([])
