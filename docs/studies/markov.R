# Ten starts of depmixS4 with three states. Arguments: a CSV file, and the formula of the moves.
# Prints the seconds and the best log-likelihood.
if (!requireNamespace("depmixS4", quietly = TRUE)) quit(status = 3)
suppressMessages(library(depmixS4))
given <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(given[1])
# There a row's covariates govern the move out of it.
rows$a_next <- c(rows$a[-1], 0)
rows$b_next <- c(rows$b[-1], 0)
model <- depmix(y ~ a + b, data = rows, nstates = 3, transition = as.formula(given[2]))
set.seed(1)
best <- -Inf
seconds <- system.time(for (start in 1:10) {
  capture.output(found <- try(fit(model, verbose = FALSE), silent = TRUE))
  if (!inherits(found, "try-error")) best <- max(best, logLik(found))
})[["elapsed"]]
cat(seconds, best)
