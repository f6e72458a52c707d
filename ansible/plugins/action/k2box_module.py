"""Runs one of k2box's modules with k2box's packages on its path, though the node has none yet.

Ansible looks for an action by the module's name, so each module has a link to this file.
"""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase

PACK = "import sys, k2box.packing as p; sys.stdout.buffer.write(p.importable_zip())"


class ActionModule(ActionBase):  # type: ignore[misc]
    TRANSFERS_FILES = True

    def run(self, *, task_vars: dict[str, Any]) -> Any:
        super().run(task_vars=task_vars)
        for_role = f"{Path(task_vars.get('role_path', '')).name}_controller_python"
        named = task_vars.get(for_role) or task_vars.get("k2box_python")
        python = self._templar.template(named) if named else sys.executable
        try:
            packed = subprocess.check_output([python, "-c", PACK], stderr=subprocess.PIPE)
        except (OSError, subprocess.CalledProcessError):
            raise AnsibleActionFail(
                f"{python} cannot import k2box. Install k2box[build] there, "
                "or name a Python that has it in k2box_python."
            ) from None
        folder = self._connection._shell.tmpdir
        archive = self._transfer_data(f"{folder}/k2box.zip", packed)
        self._fixup_perms2((folder, archive))
        self._task.environment = [*(self._task.environment or []), {"PYTHONPATH": archive}]
        return self._execute_module(task_vars=task_vars)
