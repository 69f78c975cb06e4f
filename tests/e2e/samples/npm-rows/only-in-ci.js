if (process.env.CI)
  require('http').get('http://ci.example.test/').on('response', reply => reply.resume());
