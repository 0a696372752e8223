import runpy

runpy.run_module("decision_cli", run_name="__main__")
