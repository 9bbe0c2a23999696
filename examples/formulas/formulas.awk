# The customer's own code. Each function gets one order.
function discount(quantity, cents) { return quantity >= 10 ? quantity * cents * 0.1 : 0 }
function shipping(quantity, cents) { return quantity * cents >= 5000 ? 0 : 490 }
