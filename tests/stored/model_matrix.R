# Draws random formulas, and prints what R's model.matrix makes of each as JSON. It needs splines and jsonlite.
#
#     Rscript tests/stored/model_matrix.R 240 1 > tests/stored/model_matrix.json     # a count and a seed
#
# A design column is stored as one number, its product with the table's column `probe`. Formulas that R refuses, or
# whose values are not all finite, are drawn again.
library(splines)

arguments <- as.integer(commandArgs(trailingOnly = TRUE))
set.seed(1)
rows <- 48
shuffled <- function(values) sample(rep_len(values, rows))
table <- data.frame(
  y = round(rnorm(rows), 2),
  a = round(rnorm(rows), 3),
  b = round(runif(rows, 1, 5), 3),
  age = sample(c(20, 40, 60, 80, sample(21:79, rows - 4))),
  arm = shuffled(c(1, 2, 10)),
  flag = shuffled(c(TRUE, FALSE)),
  sick = shuffled(c(TRUE, FALSE, FALSE)),
  f = shuffled(c("p", "q", "r")),
  code = shuffled(c("008", "8", "x9", "y9")),
  g = factor(shuffled(c("u", "v")), levels = c("v", "u"))
)
probe <- round(runif(rows, 1, 2), 3)
set.seed(arguments[2])

pick <- function(...) {
  # Only the chosen argument is evaluated, so the others may recurse.
  ...elt(sample(...length(), 1))
}
sometimes_enclosed <- function(text, share = 0.35) if (runif(1) < share) paste0("(", text, ")") else text

# A call with some arguments named, and those moved to any place. The others keep their positions, with defaults between.
call_of <- function(name, given, defaults = character()) {
  values <- c(x = unname(given["x"]), defaults)
  values[names(given)] <- given
  named <- names(given)[-1][runif(length(given) - 1) < 0.4]
  positions <- setdiff(names(values), named)
  positions <- positions[seq_len(max(which(positions %in% names(given))))]
  pieces <- unname(values[positions])
  for (option in named) pieces <- append(pieces, paste(option, "=", values[option]), sample(0:length(pieces), 1))
  paste0(name, "(", paste(pieces, collapse = ", "), ")")
}
maybe <- function(...) {
  options <- c(...)
  options[runif(length(options)) < 0.5]
}
truth <- function() pick("TRUE", "FALSE", "T", "F")
column <- function() pick("a", "b", "age", "age", "arm", "flag")

number <- function(depth) {
  if (depth <= 0) return(column())
  operand <- function() sometimes_enclosed(number(depth - 1))
  sign <- function() pick("+", "-", "*", "*", "/", "%%", "%/%")
  pick(
    paste(operand(), sign(), operand()),
    paste(operand(), sign(), pick("2", "7", "10", "-3", "0.5")),
    paste(pick("2", "10", "1e2"), sign(), operand(), sign(), pick("3", "7", column())),
    paste0(pick("-", "-", "+"), operand()),
    paste0(operand(), pick("^", "**"), pick("2", "3", "-1", "2^0", "-arm")),
    paste(operand(), pick("*", "+", "-"), sometimes_enclosed(logical(depth - 1), 0.6)),
    paste0(pick("sin", "cos", "abs", "floor"), "(", operand(), ")"),
    paste0(pick("log", "log2", "log10", "log1p", "sqrt", "exp", "expm1"), "(", pick("b", "age / 50", "a + 4"), ")"),
    call_of("log", c(x = pick("b", "age"), base = pick("2", "10", "0.5"))),
    paste0(pick("pmin", "pmax"), "(", operand(), ", ", pick("2", column(), paste0(column(), ", 3")), ")"),
    paste0(operand(), " - ", pick("mean", "median", "sd", "min", "max"), "(", column(), ")"),
    call_of("ifelse", c(x = logical(depth - 1), yes = paste("0 +", operand()), no = pick("0", "a", "log(b)")))
  )
}

logical <- function(depth) {
  if (depth <= 0) {
    return(pick(
      "flag", "sick", "a > 0", "f == 'q'", "'u' != g", "code == '8'", "flag == T", "flag == sick", "arm == '2'",
      "f %in% c('p', 'r')", "arm %in% c(1, c(10))", "code %in% c('008', 'x9')", "sick %in% TRUE"
    ))
  }
  operand <- function() sometimes_enclosed(logical(depth - 1))
  pick(
    paste(number(depth - 1), pick("<", "<=", ">", ">=", "==", "!="), pick("2", "1", "40", column())),
    paste(number(depth - 1), "%in%", pick("c(1, 2)", "c(-1, 0, 10)", "2")),
    paste(operand(), pick("&", "|"), operand()),
    paste(operand(), pick("&", "|"), operand(), pick("&", "|"), operand()),
    paste0("!", pick(operand(), number(depth - 1))),
    pick("a > 0 & log(a) < -1", "sqrt(a) > 1 | a < 0", "ifelse(a > 0, flag, b > 3)")
  )
}

basis <- function() {
  size <- pick(c(df = "5"), c(knots = "50"), c(knots = "c(55, 35)"), character())
  shape <- maybe(intercept = truth(), Boundary.knots = pick("c(25, 70)", "c(0, 100)"))
  ends <- c(intercept = "FALSE", Boundary.knots = "")
  pick(
    call_of("bs", c(x = "age", size, maybe(degree = pick("1", "2")), shape), c(df = "NULL", knots = "NULL", degree = "3", ends)),
    call_of("ns", c(x = "age", size, shape), c(df = "NULL", knots = "NULL", ends)),
    paste0("poly(", pick("a", "b", "log(age)"), pick("", ", 2", ", degree = 3"), pick("", paste(", raw =", truth())), ")"),
    call_of("scale", c(x = column(), maybe(center = pick(truth(), "2"), scale = pick(truth(), "3"))), c(center = "TRUE", scale = "TRUE"))
  )
}

categories <- function() {
  pick(
    call_of(
      "cut",
      c(
        x = "age",
        breaks = pick("c(20, 40, 60, 80)", "c(0, 60, 40, Inf)", "c(-Inf, 40, 60, 80)"),
        maybe(labels = pick("c('z', 'y', 'x')", "c('z', 'y', 'z')", "FALSE"), include.lowest = truth(), right = truth())
      ),
      c(breaks = "", labels = "NULL", include.lowest = "FALSE", right = "TRUE")
    ),
    paste0(pick("factor", "as.factor"), "(", pick("arm", "flag", "f", "g", "age %/% 30", "2 * age %% 3", "a > 0"), ")"),
    pick(
      call_of("factor", c(x = "f", levels = "c('r', 'p', 'q', 's')")),
      call_of("factor", c(x = "arm", levels = "c(10, 1, 2)")),
      call_of("factor", c(x = "flag", levels = "c(TRUE, FALSE)")),
      call_of("factor", c(x = "code", levels = "c('8', 'y9', '008', 'x9')")),
      "factor(relevel(factor(f), 'q'), levels = c('r', 'q', 'p'))"
    ),
    pick(
      call_of("relevel", c(x = "factor(f)", ref = "'r'")),
      call_of("relevel", c(x = "factor(arm)", ref = "'10'")),
      "relevel(relevel(factor(f), 'r'), 'q')",
      "factor(relevel(g, 'u'))"
    ),
    pick("I(factor(arm))", "I(f)", "I(g)", "C(g)", "ifelse(a > 0, 'up', 'down')", "ifelse(flag, f, 'none')")
  )
}

variable <- function() {
  pick(
    pick("a", "b", "age"), pick("flag", "sick"), pick("f", "g", "code"), pick("a", "flag", "f", "g"),
    paste0("I(", number(sample(3, 1)), ")"), paste0("I(", logical(sample(0:2, 1)), ")"), basis(), categories()
  )
}

right_side <- function(depth, variables) {
  if (depth <= 0) return(sample(variables, 1))
  operand <- function() sometimes_enclosed(right_side(depth - sample(2, 1), variables), 0.5)
  pick(
    paste(operand(), "+", operand()),
    paste(operand(), "+", operand(), pick("+", "-", "+ -"), operand()),
    paste(operand(), pick("*", ":"), operand()),
    paste(operand(), pick("*", ":", "/", "%in%"), operand()),
    paste0("(", operand(), " + ", operand(), ")^", pick("2", "3")),
    pick(paste(operand(), pick("- 1", "+ 0", "+ 1", "- 0")), paste(pick("0 +", "-1 +", "1 +"), operand()))
  )
}

draw <- function() {
  text <- pick(
    paste0("I(", number(3), ")"),
    paste0("I(", logical(3), ")"),
    paste(pick(basis(), categories(), variable()), pick("", "", "- 1")),
    right_side(2, replicate(3, variable())),
    right_side(3, sample(c("a", "b", "flag", "sick", "f", "g"), 4)),
    paste(right_side(2, c("a", "flag", "g", "f")), pick("", "+ offset(2 * age %% 7)", "+ offset(a) + offset(log(b))")),
    right_side(3, sample(c("a", "b", "age", "arm", "flag"), 4)),
    if (runif(1) < 0.2) paste(pick(".", ". + a:.", "(. - code - f - age - arm)^2"), pick("", "- a", "- 1")) else variable()
  )
  trimws(paste("y ~", text))
}

rank_of <- function(matrix) {
  lengths <- pmax(sqrt(colSums(matrix^2)), 1e-300)
  sum(svd(sweep(matrix, 2, lengths, "/"))$d > 1e-9)
}

# Does a product have a side with no term, as a:1 has? R drops such a product in silence, and 1 * a loses a.
has_empty_side <- function(node) {
  if (!is.call(node) || !(as.character(node[[1]]) %in% c("+", "-", "(", "^", ":", "*", "/", "%in%"))) return(FALSE)
  sides <- as.list(node)[-1]
  is_empty <- function(side) !length(labels(terms(as.formula(call("~", quote(y), side)), data = table)))
  is_product <- as.character(node[[1]]) %in% c(":", "*", "/", "%in%")
  (is_product && any(vapply(sides, is_empty, TRUE))) || any(vapply(sides, has_empty_side, TRUE))
}

describe <- function(text) {
  frame <- model.frame(as.formula(text), table, na.action = na.fail, drop.unused.levels = TRUE)
  layout <- terms(frame)
  design <- model.matrix(layout, frame)
  stopifnot(nrow(design) == rows, ncol(design) <= 24, all(abs(design) < 1e6), length(labels(layout)) > 0)
  # Some columns are 0 but for rounding, and have no value to compare.
  stopifnot(all(colSums(abs(design)) == 0 | colSums(abs(design)) > 1e-6))
  if (has_empty_side(as.formula(text)[[3]])) return(list(formula = text, has_empty_side = TRUE))
  sums <- signif(drop(probe %*% design), 9)
  terms <- lapply(seq_along(labels(layout)), function(term) I(unname(sums[attr(design, "assign") == term])))

  # R gives a factor contrasts if the rest of its term lies within an earlier term. That can lose columns: a:b + a:f has
  # no slope for the first level of f. `full_rank` is the rank with an indicator for every level of every factor.
  is_factor <- vapply(frame, function(values) !is.numeric(values), TRUE)
  frame[is_factor] <- lapply(frame[is_factor], factor)
  indicators <- lapply(frame[is_factor], contrasts, contrasts = FALSE)
  full <- model.matrix(layout, frame, contrasts.arg = if (length(indicators)) indicators)
  list(
    formula = text,
    intercept = attr(layout, "intercept") == 1,
    terms = terms,
    rank = rank_of(design),
    full_rank = rank_of(full),
    offset = signif(sum(probe * model.offset(frame)), 9)
  )
}

cases <- list()
while (length(cases) < arguments[1]) {
  text <- draw()
  if (is.null(cases[[text]])) cases[[text]] <- tryCatch(suppressWarnings(describe(text)), error = function(error) NULL)
}
as_json <- function(value) jsonlite::toJSON(value, dataframe = "columns", auto_unbox = TRUE, digits = NA)
cat('{"made_by": "', R.version.string, '",\n"table": ', as_json(table), ',\n"probe": ', as_json(probe), ',\n"cases": [\n', sep = "")
cat(vapply(cases, as_json, ""), sep = ",\n")
cat("]}\n")
