import importlib
import inspect
import re

import pytest

PACKAGES = ("", ".testing", ".strategies", ".learners", ".boosting", ".halfspaces", ".density")


def undescribed(function):
    section = inspect.getdoc(function).partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    described = re.findall(r"\w+", " ".join(re.findall(r"^\S.*", section, re.MULTILINE)))
    return [name for name in inspect.signature(function).parameters if name not in described]


@pytest.mark.parametrize("package", PACKAGES)
def test_each_public_function_describes_all_of_its_parameters(package):
    module = importlib.import_module(f"pqverify{package}")
    public = {name: inspect.unwrap(getattr(module, name)) for name in module.__all__}
    gaps = {name: undescribed(each) for name, each in public.items() if inspect.isfunction(each)}
    assert {name: missing for name, missing in gaps.items() if missing} == {}
