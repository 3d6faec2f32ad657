"""Choose the number of components for the ethanol data, and print the chosen fit."""

from mixreg import datasets, select_model

data = datasets.load("ethanol")
selection = select_model("NOx ~ E", data, k_components=range(1, 13))
print(selection.summary())
print(selection.best.summary())
