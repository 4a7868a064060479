import sys

from bayeslatent.cli import main

sys.exit(main())
