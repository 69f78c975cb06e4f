setTimeout(() => {
  require('http').get('http://slept.example.test/').on('response', reply => reply.resume());
}, 600000);
