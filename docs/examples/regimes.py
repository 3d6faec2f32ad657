"""How do an engine's NOx emissions depend on its fuel mixture, and where does that change?"""

from mixreg import datasets, select_model, summary_wide

data = datasets.load("ethanol")
results = select_model("NOx ~ E", data, k_components=range(1, 7)).best

# Components come in the order of their mean NOx. A reader wants them from lean to rich.
borders = results.boundaries("E")
results = results.relabel(
    [*borders["left"], borders["right"].iloc[-1]], ["lean", "peak", "falling", "rich"]
)

print(summary_wide(results, title="NOx by equivalence ratio"))
print(results.boundaries("E").round(3))
print(results.test_equal("E"))
results.plot().savefig("regimes.png")
