// Figures and words as people read them.

export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const count = (value) => Math.round(value).toLocaleString("en");

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export const seconds = (value) => (value < 1 ? `${count(value * 1000)} ms` : `${value.toFixed(1)} s`);

export const rate = (value) => (value && value < 100 ? value.toFixed(1) : count(value));

export const bytes = (value) => (value < 1e9 ? `${count(value / 1e6)}\u00a0MB` : `${(value / 1e9).toFixed(1)}\u00a0GB`);

export const parameters = (value) => (value < 1e9 ? `${count(value / 1e6)}M` : `${(value / 1e9).toFixed(1)}B`);
