"""Where does a stain lie in a section of tissue?"""

import matplotlib.pyplot as plt

from mixreg import MixtureRegression, datasets, summary_wide

pixels = datasets.load("glands")
plain, in_cells = (
    MixtureRegression.from_formula(
        "red + green + blue ~ 1", pixels, 2, gate=gate, partition=partition
    ).fit()
    for gate, partition in [("~ 1", None), ("~ r + c", ["r", "c"])]
)
print(summary_wide([plain, in_cells], model_names=["Constant", "In cells"]))
print(in_cells.cells.head())

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
left.imshow(pixels[["red", "green", "blue"]].to_numpy().reshape(96, 96, 3))
middle.imshow(plain.posterior().idxmax(axis=1).to_numpy().reshape(96, 96), cmap="Greys")
left.set_title("The section", loc="left", fontsize="small")
middle.set_title("Labels under constant weights", loc="left", fontsize="small")
in_cells.plot_map(image=True, ax=right)
figure.savefig("segmentation.png")
