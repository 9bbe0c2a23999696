check: lint test

test:
	./test.sh

lint:
	sh -n src/price.sh

tools:
	mkdir -p build
