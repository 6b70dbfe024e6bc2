import sys

from keras_pscaps_launcher import main

sys.exit(main())
