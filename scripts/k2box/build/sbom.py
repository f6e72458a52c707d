"""An image's CycloneDX bill of materials: what is really installed, with the lock's hashes."""

from __future__ import annotations

import json
import uuid
from typing import Any
from urllib.parse import quote

from k2box import __version__
from k2box.build.inventory import Inventory
from k2box.build.plan import Plan
from k2box.lock.model import LockedFile

_PURL_TYPES = {"debian": "deb/debian", "conda": "conda", "python": "pypi"}
_QUALIFIERS = {"conda": "?channel=conda-forge"}


def bill_of_materials(image_id: str, plan: Plan, installed: Inventory) -> str:
    locked = {kind: {file.name: file for file in files} for kind, files in plan.packages.items()}
    components = [
        _component(kind, name, facts, locked[kind].get(name))
        for kind, packages in installed.items()
        for name, facts in sorted(packages.items())
    ]
    for name, backport in plan.backports.items():
        purl = f"pkg:pypi/{backport.package}@"
        patched = next(each for each in components if each["purl"].startswith(purl))
        issue = {"type": "defect", "name": name, "description": plan.manifest.backports[name]}
        patch = {"type": "backport", "diff": {"text": {"content": backport.text}}}
        patched.setdefault("pedigree", {"patches": []})["patches"].append(
            {**patch, "resolves": [issue]}
        )
    own_code = {"type": "application", "name": "k2box", "version": __version__}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_URL, image_id).urn,
        "version": 1,
        "metadata": {
            "tools": {"components": [own_code]},
            "component": {
                "type": "container",
                "name": f"k2box:{plan.manifest.immutable_tag(image_id)}",
                "version": image_id,
            },
        },
        "components": [*components, own_code],
    }
    return json.dumps(document, indent=2) + "\n"


def _component(
    kind: str, name: str, facts: dict[str, str], source: LockedFile | None
) -> dict[str, Any]:
    purl = f"pkg:{_PURL_TYPES[kind]}/{quote(name)}@{quote(facts['version'], safe=':')}"
    purl += _QUALIFIERS.get(kind, "")
    component: dict[str, Any] = {
        "type": "library",
        "bom-ref": purl,
        "name": name,
        "version": facts["version"],
        "purl": purl,
    }
    if source:
        component["hashes"] = [{"alg": "SHA-256", "content": source.sha256}]
    if licence := facts.get("licence"):
        component["licenses"] = [{"license": {"name": licence}}]
    return component
