"""Every table in one MetaData, for whatever must see them all."""

import pkgutil
from importlib import import_module

from service.store import tables
from service.store.tables.base import Base

for _module in pkgutil.iter_modules(tables.__path__, f"{tables.__name__}."):
    import_module(_module.name)

metadata = Base.metadata
