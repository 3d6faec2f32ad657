"""How many lines describe a crash, and does the answer depend on the criterion?"""

from mixreg import datasets, select_model, summary_wide

selection = select_model("accel ~ times", datasets.load("mcycle"))

print(selection.summary())
print(summary_wide(selection.results[:3]))
selection.plot().savefig("criteria.png")
