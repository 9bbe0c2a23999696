//go:build linux

package sandboxtest

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// RunTools checks that ordinary tools work in a box. The image must have go, gcc, python3, node and java.
func RunTools(t *testing.T, subject Subject) {
	var cases []testCase
	for _, tool := range tools {
		cases = append(cases, testCase{tool.name, func(f *fixture) {
			spec := f.spec(layerOf(file("/workspace/"+tool.file, tool.source)))
			spec.Gateway = NewGateway(f)
			b := f.create(spec)
			assert.Equal(f, "42\n", b.sh(tool.script))
		}})
	}
	runCases(t, subject, cases, true)
}

// tools each print 42.
var tools = []struct{ name, script, file, source string }{
	{"a Python process pool with 128 MiB of shared memory", "python3 main.py", "main.py", `
import getpass, multiprocessing, os, pty, socket
from multiprocessing import shared_memory
if __name__ == "__main__":
    assert getpass.getuser() == "sandbox" and socket.gethostbyname(socket.gethostname()) == "127.0.0.1"
    pty.openpty()
    block = shared_memory.SharedMemory(create=True, size=128 << 20)
    block.buf[:] = bytes(128 << 20)
    block.close()
    block.unlink()
    with multiprocessing.Pool(4) as pool:
        print(sum(pool.map(abs, [-20, 22])))
`},
	{"node", "node main.js", "main.js", `
require("os").userInfo(); require("os").networkInterfaces();
const server = require("http").createServer((_, res) => res.end(require("child_process").execSync("printf 42")));
server.listen(0, "127.0.0.1", async () => {
  console.log(await (await fetch("http://127.0.0.1:" + server.address().port)).text());
  process.exit(0);
});
`},
	{"java", "java Main.java", "Main.java", `
class Main {
  public static void main(String[] args) throws Exception {
    javax.net.ssl.SSLContext.getDefault();
    java.net.InetAddress.getLocalHost();
    System.exit(new ProcessBuilder("echo", "42").inheritIO().start().waitFor());
  }
}
`},
	{"java trusts the gateway", "java Main.java", "Main.java", `
class Main {
  public static void main(String[] args) throws Exception {
    java.net.URI.create("https://` + secureHost + `/").toURL().openStream().transferTo(System.out);
  }
}
`},
	{"node trusts the gateway", "node main.mjs", "main.mjs", `process.stdout.write(await (await fetch("https://` + secureHost + `/")).text())`},
	{"python trusts the gateway", "python3 main.py", "main.py", `
import socket, urllib.request
for family in socket.AF_INET, socket.AF_INET6:
    socket.getaddrinfo("localhost", 80, family, flags=socket.AI_ADDRCONFIG)
print(urllib.request.urlopen("https://` + secureHost + `/").read().decode(), end="")
`},
	{"gcc", "cc -pthread main.c; ./a.out", "main.c", `
#include <pthread.h>
#include <stdio.h>
static void *say(void *unused) { puts("42"); return unused; }
int main(void) { pthread_t t; return pthread_create(&t, 0, say, 0) || pthread_join(t, 0); }
`},
	{"go", "go mod init example.test/a; go test -vet=off | head -n 1", "a_test.go", `package a
import ("fmt"; "testing")
func TestA(t *testing.T) { fmt.Println(42) }
`},
}
