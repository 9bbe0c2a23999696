import { get } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';

export default async function jobs({ root, signal }) {
  fill(root, h('h1', 'Jobs'), (await get('/v1/jobs', signal)).map((job) => h('a', { href: `/ui/jobs/${job.id}` }, job.id)));
}
