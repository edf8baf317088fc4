# The 8 x 8 digits that ship with scikit-learn, so nothing is downloaded. Pixels run from 0 to 16.
name: digits
source: digits
fields:
  pixels: {type: number, column: "pixel*", standardize: false, scale: 0.0625, shape: [1, 8, 8]}
  label: {type: class}
