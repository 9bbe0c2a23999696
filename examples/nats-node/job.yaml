name: greet
input: {name: world}
steps:
  - name: greet
    run: echo "hello, $INPUT_NAME"
