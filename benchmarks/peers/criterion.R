# Rscript criterion.R PEER TABLE.csv LOSS AIC|BIC: prints the seconds that the peer takes to choose, and its model's score.
# The target is y, or for Cox time and event. step() runs from the empty model and from the full one.
arguments <- commandArgs(TRUE)
suppressMessages(library(survival))
data <- read.csv(arguments[2], stringsAsFactors = TRUE)
loss <- arguments[3]
criterion <- arguments[4]
features <- setdiff(names(data), c("y", "time", "event"))
target <- if (loss == "cox") "Surv(time, event)" else "y"
family <- c(squared = "gaussian", logistic = "binomial", poisson = "poisson", cox = NA)[[loss]]
call_for <- function(terms) {
  formula <- reformulate(c("1", terms), str2lang(target))
  switch(loss, squared = bquote(lm(.(formula), data)), cox = bquote(coxph(.(formula), data)), bquote(glm(.(formula), .(family), data)))
}
by_steps <- function() {
  price <- if (criterion == "AIC") 2 else log(if (loss == "cox") sum(data$event) else nrow(data))
  ends <- lapply(list(NULL, features), function(start) step(eval(call_for(start)), reformulate(features), k = price, trace = 0))
  attr(terms(ends[[which.min(sapply(ends, function(fit) extractAIC(fit, k = price)[2]))]]), "term.labels")
}
by_branches <- function() {
  link <- c(gaussian = "identity", binomial = "logit", poisson = "log")[[family]]
  found <- BranchGLM::VariableSelection(reformulate(features, "y"), data, family, link, metric = criterion, showprogress = FALSE)
  intersect(rownames(found$bestmodels)[found$bestmodels[, 1] != 0], features)
}
by_subsets <- function() {
  found <- lmSubsets::lmSelect(reformulate(features, "y"), data, penalty = criterion)
  intersect(variable.names(found), features)
}
run <- list(step = by_steps, BranchGLM = by_branches, lmSubsets = by_subsets)[[arguments[1]]]
if (arguments[1] != "step") suppressMessages(library(arguments[1], character.only = TRUE))
seconds <- system.time(chosen <- suppressWarnings(run()))[["elapsed"]]
cat(seconds, get(criterion)(suppressWarnings(eval(call_for(chosen)))), "\n")
