import sys

from decision_cli.main import main

sys.exit(main())
