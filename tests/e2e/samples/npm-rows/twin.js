// Two packages run this.
require('http').get(`http://${process.env.npm_package_name}.example.test/`, reply => reply.resume());
