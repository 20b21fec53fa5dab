"""Stands in for OSWorld's interpreter: runs a script with the real `desktop_env`, but few of its libraries.

Usage: python -S osworld_python.py PACKAGES PORT SCRIPT [ARGUMENT...]. Whatever `desktop_env` imports and
PACKAGES lacks (OCR, audio, cloud SDKs) is an empty stub, and the docker provider calls the stand-in server.
"""

import importlib.machinery
import runpy
import sys
import types
import urllib.request
from unittest.mock import MagicMock

packages, port, script, *arguments = sys.argv[1:]


class Shells:
    def find_spec(self, name, path=None, target=None):
        frame = sys._getframe(1)
        while frame.f_code.co_filename.startswith("<"):
            frame = frame.f_back
        if "/desktop_env/" in frame.f_code.co_filename and not name.startswith("desktop_env"):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return MagicMock(__path__=[], __spec__=spec, Env=object)

    def exec_module(self, module):
        pass


class Provider:
    def __init__(self, region=None):
        pass

    def get_vm_path(self, **_):
        return "stand-in"

    def get_ip_address(self, machine):
        return ":".join(["127.0.0.1", *[port] * 4])

    def start_emulator(self, *_):
        self._tell("start")

    def revert_to_snapshot(self, *_):
        self._tell("revert")

    def stop_emulator(self, *_):
        self._tell("stop")

    def _tell(self, event):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(f"http://127.0.0.1:{port}/provider/{event}").close()


for part, name in (("manager", "DockerVMManager"), ("provider", "DockerProvider")):
    module = sys.modules[f"desktop_env.providers.docker.{part}"] = types.ModuleType(part)
    setattr(module, name, Provider)
sys.meta_path.append(Shells())
sys.path[0:1] = ["", packages]
sys.argv = [script, *arguments]
runpy.run_path(script, run_name="__main__")
