export default [{
  languageOptions: { globals: Object.fromEntries(
    "AbortController Blob Buffer Response clearTimeout console process setTimeout".split(" ")
      .map((name) => [name, "readonly"])) },
  rules: Object.fromEntries(
    ("eqeqeq no-const-assign no-dupe-keys no-undef no-unreachable no-unused-vars no-var " +
      "prefer-const").split(" ").map((name) => [name, "error"])),
}, { files: ["**/*.js"], languageOptions: { sourceType: "commonjs" } }];
