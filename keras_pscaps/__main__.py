import sys

from keras_pscaps.cli.main import main

sys.exit(main())
