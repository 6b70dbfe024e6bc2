"""Makes a run's model the package's pretrained model for that run's data set."""

import argparse

import keras_pscaps as kp
from keras_pscaps.models.pretrained import write_pretrained

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="the run folder of a ps model on a named data set")
    print(write_pretrained(kp.load_model(parser.parse_args().run)))
