# Prints the seconds of one fit. Arguments: a CSV file, a formula, and the number of components.
suppressMessages({library(mgcv); library(flexmix)})
given <- commandArgs(TRUE)
rows <- read.csv(given[1])
formula <- as.formula(given[2])
k <- as.integer(given[3])
seconds <- function(work) system.time(work())[["elapsed"]]
set.seed(1)
if (k == 1) {
  cat(median(replicate(7, seconds(function() gam(formula, data = rows, method = "REML")))))
} else {
  cat(seconds(function() {
    stepFlexmix(formula, data = rows, k = k, nrep = 10, model = FLXMRmgcv(), verbose = FALSE)
  }))
}
