"""Runs in the candidate: imports the main module of every installed package."""

import importlib
import importlib.metadata
import json
import re
import warnings

warnings.simplefilter("ignore")
modules = {}
for module, distributions in importlib.metadata.packages_distributions().items():
    for distribution in distributions:
        modules.setdefault(distribution, set()).add(module)
for distribution in importlib.metadata.distributions():
    # Python 3.10 knows only the modules of packages that list them.
    tops = {
        file.parts[0] for file in distribution.files or () if file.parts[1:] == ("__init__.py",)
    }
    modules.setdefault(distribution.name, set()).update(tops)

imported, failed = [], {}
# torch's extensions need its libraries loaded, and setuptools cannot be imported after pip.
for distribution in sorted(modules, key=lambda name: (name not in ("setuptools", "torch"), name)):
    public = {name for name in modules[distribution] if name.isidentifier() and name[0] != "_"}
    own = re.sub(r"[-.]", "_", distribution).lower()
    incomplete = {}
    for module in [own] if own in public else sorted(public - {"test", "tests", "examples"}):
        try:
            importlib.import_module(module)
            imported.append(module)
        except ModuleNotFoundError as error:
            incomplete[module] = repr(error)
        except Exception as error:
            failed[module] = repr(error)
    # A package with no main module may hold optional ones, as espnet_tts_frontend does.
    if not public.intersection(imported):
        failed.update(incomplete)
print(json.dumps({"imported": imported, "failed": failed}))
