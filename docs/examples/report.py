"""From data to a LaTeX report: python report.py [FOLDER], then pdflatex report.tex there."""

import sys
from pathlib import Path

from mixreg import datasets, select_model

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "report")
folder.mkdir(parents=True, exist_ok=True)

# Musicians tuned an octave over stretched overtones. Some trials follow the stretch, some do not.
data = datasets.load("tonedata")
selection = select_model(
    "tuned ~ stretchratio", data, gate=["~ 1", "~ stretchratio"], k_components=range(1, 5)
)
results = selection.best

(folder / "selection.tex").write_text(selection.summary().as_latex())
(folder / "fit.tex").write_text(results.summary(title="Tone perception").as_latex())
results.plot().savefig(folder / "components.pdf")
results.plot_density().savefig(folder / "density.pdf")
results.plot_diagnostics().savefig(folder / "diagnostics.pdf")
results.save(folder / "model.json")

print(results.t_test("mean[0].stretchratio = mean[1].stretchratio"))
print(results.get_prediction({"stretchratio": [1.5, 2.0, 2.5]}).summary_frame())

(folder / "report.tex").write_text(r"""\documentclass{article}
\usepackage[margin=2.5cm]{geometry}
\usepackage{booktabs, graphicx}
\begin{document}
\input{selection}
\input{fit}
\begin{center}
\includegraphics[width=0.49\linewidth]{components}
\includegraphics[width=0.49\linewidth]{density}
\includegraphics[width=\linewidth]{diagnostics}
\end{center}
\end{document}
""")
