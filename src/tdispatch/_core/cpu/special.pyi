import numpy as np

expit: np.ufunc
