// Package inside is what runs in a microVM: its init, which sets the machine up and then becomes the guest
// agent. The host trusts none of it.
package inside
