"""Makes the sweeper or the launcher that a config names: an installed one, or the user's own."""

from typing import Any

from hydra.core.plugins import Plugins
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from ops.base.errors import InputError
from runner.config.hydra_state import hydra_errors, import_from_project


def set_up(kind: type[Sweeper] | type[Launcher], master: DictConfig, context: HydraContext, task_function: Any) -> Any:
    name, plugins = kind.__name__.lower(), Plugins.instance()
    import_from_project()
    with hydra_errors(f"hydra.{name}"):
        target = str(OmegaConf.select(master.hydra, f"{name}._target_"))
        if target in plugins.class_name_to_class and plugins.is_in_toplevel_plugins_module(target):
            make = plugins.instantiate_sweeper if kind is Sweeper else plugins.instantiate_launcher
            return make(hydra_context=context, task_function=task_function, config=master)
        if not isinstance(plugin := instantiate(master.hydra[name]), kind):
            raise InputError(f"hydra.{name}._target_ must name a subclass of Hydra's {kind.__name__}, unlike {target}.")
        plugin.setup(hydra_context=context, task_function=task_function, config=master)  # type: ignore[attr-defined]
        return plugin
