import sys
from importlib import import_module

sys.exit(import_module("decision_cli.main").main())
