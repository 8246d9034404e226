data { int n, d; matrix[n, d] X; array[n] int y; }
parameters { vector[d] coef; real intercept; }
model {
  coef ~ std_normal();
  intercept ~ std_normal();
  y ~ bernoulli_logit_glm(X, intercept, coef);
}
