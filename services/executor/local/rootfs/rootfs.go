// Package rootfs plans a guest's read-only root, from this machine's system folders or from an unpacked image.
package rootfs

// Image is a plan of the guest's root.
type Image struct {
	// Tree is the folder of an unpacked image, over which all the rest lies. The host image has none.
	Tree string
	// Binds are the host's files and folders in it.
	Binds []Bind
	// Links maps each symbolic link to its target, and Files each made-up file to its content.
	Links, Files map[string]string
	// Hidden are paths under Binds that are covered, if they exist.
	Hidden []string
	// Stores maps each of the image's trust stores, at its path in the guest, to the file that replaces it
	// in a box with a gateway.
	Stores map[string]string
	// Env is the variables that every command starts with.
	Env map[string]string
	// Paths are the top folders where nothing can be made writable.
	Paths []string
}

// Bind shows the host's Source, which has no link in it, at the guest's Target.
type Bind struct{ Source, Target string }
