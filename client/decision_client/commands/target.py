from decision_client._moved import __getattr__ as __getattr__
