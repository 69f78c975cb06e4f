// Acts only when it is imported.
require('http').get('http://import.example.test/').on('response', reply => reply.resume());
