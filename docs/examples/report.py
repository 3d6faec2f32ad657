"""From data to a LaTeX report: python report.py [FOLDER], then pdflatex report.tex there."""

import sys
from pathlib import Path

from mixreg import datasets, select_model

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "report")
folder.mkdir(parents=True, exist_ok=True)

# A head's acceleration in a crash. A small penalty keeps the steps between its phases moderate.
data = datasets.load("mcycle")
selection = select_model("accel ~ times", data, gate_penalty=0.001)
results = selection.best

(folder / "selection.tex").write_text(selection.summary().as_latex())
(folder / "fit.tex").write_text(results.summary(title="Motorcycle crash").as_latex())
results.plot().savefig(folder / "components.pdf")
results.plot_density().savefig(folder / "density.pdf")
results.plot_diagnostics().savefig(folder / "diagnostics.pdf")
results.save(folder / "model.json")

print(results.t_test("mean[0].times = mean[1].times"))
print(results.get_prediction({"times": [10, 20, 30]}).summary_frame())

(folder / "report.tex").write_text(r"""\documentclass{article}
\usepackage[margin=2.5cm]{geometry}
\usepackage{booktabs, graphicx}
\begin{document}
\input{selection}
\clearpage
\input{fit}
\begin{center}
\includegraphics[width=0.49\linewidth]{components}
\includegraphics[width=0.49\linewidth]{density}
\includegraphics[width=\linewidth]{diagnostics}
\end{center}
\end{document}
""")
