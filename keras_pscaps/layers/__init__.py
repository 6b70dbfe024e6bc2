"""The layers. They are written in `keras.ops` and run on every Keras backend."""

from keras_pscaps.layers.adaptive_pool import AdaptiveAveragePool
from keras_pscaps.layers.agreement import Agreement
from keras_pscaps.layers.batch_norm import FusedBatchNormalization
from keras_pscaps.layers.best_turn import BestTurn
from keras_pscaps.layers.best_window import BestWindow
from keras_pscaps.layers.capsule import Capsule
from keras_pscaps.layers.capsule_length import CapsuleLength
from keras_pscaps.layers.capsule_pose import CapsulePose
from keras_pscaps.layers.class_chances import ClassChances
from keras_pscaps.layers.class_matrix_capsule import ClassMatrixCapsule
from keras_pscaps.layers.contrast_gate import ContrastGate
from keras_pscaps.layers.conv_capsule import ConvCapsule
from keras_pscaps.layers.conv_matrix_capsule import ConvMatrixCapsule
from keras_pscaps.layers.fc_capsule import FCCapsule
from keras_pscaps.layers.matrix_capsule import MatrixCapsule
from keras_pscaps.layers.merge_levels import MergeLevels
from keras_pscaps.layers.pixel_normalization import PixelNormalization
from keras_pscaps.layers.primary_caps_reshape import PrimaryCapsReshape
from keras_pscaps.layers.primary_matrix_capsule import PrimaryMatrixCapsule
from keras_pscaps.layers.ps_capsule import PSCapsule
from keras_pscaps.layers.reconstruction import Reconstruction
from keras_pscaps.layers.rising_margin import RisingMargin
from keras_pscaps.layers.squash import Squash
from keras_pscaps.layers.turned_copies import TurnedCopies
from keras_pscaps.layers.window_capsule import WindowCapsule
from keras_pscaps.layers.winograd import WinogradConv2D

__all__ = [
    "AdaptiveAveragePool",
    "Agreement",
    "BestTurn",
    "BestWindow",
    "Capsule",
    "CapsuleLength",
    "CapsulePose",
    "ClassChances",
    "ClassMatrixCapsule",
    "ContrastGate",
    "ConvCapsule",
    "ConvMatrixCapsule",
    "FCCapsule",
    "FusedBatchNormalization",
    "MatrixCapsule",
    "MergeLevels",
    "PSCapsule",
    "PixelNormalization",
    "PrimaryCapsReshape",
    "PrimaryMatrixCapsule",
    "Reconstruction",
    "RisingMargin",
    "Squash",
    "TurnedCopies",
    "WindowCapsule",
    "WinogradConv2D",
]
