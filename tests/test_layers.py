"""Imports follow the layer order, and expensive imports are deferred."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import bsscli
from tests.support.audio_fixtures import FAST_FLAGS, write_mixture

PACKAGE_DIRECTORY = Path(bsscli.__file__).parent
LAYERS = ["cli", "jobs", "reports", "api", "io", "pipeline", "methods", "evaluation", "solvers", "neural", "dsp"]
LAYERS += ["source_models", "config", "numerics", "extras", "text", "progress", "errors"]
MODULES = sorted(
    path.relative_to(PACKAGE_DIRECTORY) for path in PACKAGE_DIRECTORY.rglob("*.py") if not path.stem.startswith("__")
)


def iterate_imports(module):
    for node in ast.walk(ast.parse((PACKAGE_DIRECTORY / module).read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def get_layer(module):
    return module.with_suffix("").parts[0]


def test_modules_import_only_from_their_own_or_lower_layers():
    upward_imports = [
        f"{module} imports {'.'.join(name)}"
        for module in MODULES
        for name in iterate_imports(module)
        if name[0] == "bsscli" and name[1:] and LAYERS.index(name[1]) < LAYERS.index(get_layer(module))
    ]
    assert not upward_imports


@pytest.mark.parametrize(("library", "layer"), [("click", "cli"), ("tqdm", "cli"), ("soundfile", "io")])
def test_library_is_imported_by_one_layer(library, layer):
    assert {get_layer(module) for module in MODULES for name in iterate_imports(module) if name[0] == library} == {
        layer
    }


@pytest.mark.parametrize(
    ("command", "forbidden_modules"),
    [("--help", {"numpy", "tqdm"}), (f"separate talk.wav {FAST_FLAGS}", {"scipy", "tqdm", "jinja2", "matplotlib"})],
)
def test_command_defers_unused_imports(tmp_path, command, forbidden_modules):
    write_mixture(tmp_path / "talk.wav")
    arguments = [sys.executable, "-X", "importtime", "-m", "bsscli", *command.split()]
    import_log = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in import_log.splitlines()}
    assert "click" in imported
    assert not imported & forbidden_modules
