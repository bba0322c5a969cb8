root: true
extends: eslint:recommended
parserOptions: { ecmaVersion: 2019 }
env: { browser: true, es6: true }
rules:
  # The files share one scope in the page. tsc checks the names that cross between them.
  no-undef: off
  no-unused-vars: [error, { vars: local }]
  eqeqeq: error
  prefer-const: [error, { destructuring: all }]
