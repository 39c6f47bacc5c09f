"""Lightning imports torchmetrics, which imports every optional library that it finds, for metrics that we never use."""

from unittest import mock

_UNUSED = ("transformers", "matplotlib", "scipy")


def import_torchmetrics() -> None:
    """Without those. Only for a command's own process, since torchmetrics then takes those to be missing."""
    from lightning_utilities.core import imports

    class Requirement(imports.RequirementCache):
        def __bool__(self) -> bool:
            return not str(self.requirement or self.module).startswith(_UNUSED) and super().__bool__()

    is_available = imports.package_available

    def package_available(name: str) -> bool:
        return name not in _UNUSED and is_available(name)

    with mock.patch.multiple(imports, RequirementCache=Requirement, package_available=package_available):
        import torchmetrics  # noqa: F401
